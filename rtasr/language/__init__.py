"""What may be said, and how it sounds: lexicons, grammars and n-grams, compiled to one kind of graph."""
