"""What is particular to each picture format. `completed` adds to what Pillow has read; `encoded` writes."""
