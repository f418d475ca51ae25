"""AFRN-HyperFlow: five members and a hypernetwork that weighs them."""
