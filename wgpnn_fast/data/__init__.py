"""Events, the readers that make them and the indexes over them. Nothing here imports torch."""
