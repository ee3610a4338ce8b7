"""What every other package stands on: errors, argument checks, hashing, frame arithmetic and threads."""
