"""An optional OpenAI-compatible endpoint, for what the device finds hard. Nothing here runs unless it is named."""
