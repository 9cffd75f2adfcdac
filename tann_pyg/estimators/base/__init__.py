"""What all estimators share: targets, the ensemble, training, saving and attribution."""
