"""The networks, a file to a family, and the table that names them."""
