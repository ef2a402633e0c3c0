"""The default model, from its description and its inputs to its network."""
