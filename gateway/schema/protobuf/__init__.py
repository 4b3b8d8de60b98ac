"""Protobuf: parsing, printing, the codec and compatibility. Import it late: the library is slow to load."""
