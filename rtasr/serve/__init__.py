"""The Wyoming and Vosk WebSocket servers."""
