"""Site settings and their YAML files."""
