"""Audio in: files, manifests of them, the microphone, and conversion to what the front end takes."""
