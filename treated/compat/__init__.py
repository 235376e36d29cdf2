"""Opens what earlier releases stored. Nothing else in the package knows of earlier formats."""
