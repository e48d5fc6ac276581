"""Process infrastructure that all roles and commands share."""
