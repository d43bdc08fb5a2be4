"""Files as people save them: bytes to cells, cells to a table, and text to values."""
