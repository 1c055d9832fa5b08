"""From the definitions of rollups to one program for the first level."""
