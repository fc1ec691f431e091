"""The wording that several features share."""
