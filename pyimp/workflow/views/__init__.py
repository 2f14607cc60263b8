"""What a result says: about performance, about the components, and about the samples."""
