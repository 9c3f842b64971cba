"""What a diagram is: blocks, ports, wires, files, and the equations that they add up to."""
