"""What can be measured of a fitted model. The files are named as the commands are."""
