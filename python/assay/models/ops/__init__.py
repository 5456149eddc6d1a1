"""The ops suite: OpInfo's argument forms, varied by the native generator."""
