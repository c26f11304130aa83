"""A model to answers: export, prediction, explanations and the REST server."""
