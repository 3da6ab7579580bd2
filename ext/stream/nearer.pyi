class NearerVoice:
    start: int
    end: int
    def tell_again(self, frame: int) -> None: ...
