"""Operations that the command line and the console share, and role startup."""
