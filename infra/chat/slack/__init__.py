"""The Chat port, on Slack's Web API."""
