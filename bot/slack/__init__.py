"""The Bolt app, by Socket Mode or HTTP."""
