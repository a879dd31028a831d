"""Memetic instance selection: the problem, its fitness and its local searches."""
