"""Amounts in text: reading them, writing them in another language, and checking that a translation keeps them."""
