"""Rules of writing that the recogniser, translator and voice share."""
