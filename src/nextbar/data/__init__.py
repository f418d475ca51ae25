"""From price files to a normalised panel."""
