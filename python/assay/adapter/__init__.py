"""Every use of a private PyTorch name. The rest of the package sees only what is defined here."""
