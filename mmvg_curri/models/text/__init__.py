"""Text encoders and the sources of their word vectors."""
