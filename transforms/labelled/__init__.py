"""The steps of ingest: from the rows of a table to labelled examples, splits and shards."""
