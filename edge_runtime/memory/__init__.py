"""What is known before any model runs: terms, phrases and their speech."""
