"""How kernels are compiled and cached, and the intrinsics that they share."""
