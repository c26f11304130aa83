"""The ways in which texts become ids. Beam workers, the trainer and the export all run this code."""
