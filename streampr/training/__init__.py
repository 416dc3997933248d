"""What training code calls: several classes at once, and scikit-learn's functions."""
