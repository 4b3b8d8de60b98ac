"""What `import gateway` offers to Python programs."""
