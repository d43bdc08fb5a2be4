"""`report`: a study as one page, for a reader who will not run it."""
