"""Where models and their inputs come from: MODEL specifications, images and sample folders."""
