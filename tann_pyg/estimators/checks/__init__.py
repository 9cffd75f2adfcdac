"""What ``fit`` learns about its inputs, and what new samples are checked against."""
