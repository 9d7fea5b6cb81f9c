"""Reading tables as people really save them. `data.tables` is the way in."""
