"""How far a result is believed: its evidence, the classifier, and the fitting of that."""
