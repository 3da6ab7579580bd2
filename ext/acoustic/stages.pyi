from typing import Any

PATCH: int
HOP: int
NEIGHBOURS: int
SPECTRA: int
SPAN: int

class Stage:
    channels: int

class Convolution(Stage):
    def __init__(self, stored: Any) -> None: ...

class Attention(Stage):
    def __init__(self, stored: Any) -> None: ...

class FeedForward(Stage):
    def __init__(self, stored: Any) -> None: ...
