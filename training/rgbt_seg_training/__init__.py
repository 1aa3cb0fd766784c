"""Training and export for rgbt_seg_ros. Imports the runtime; the runtime never imports this."""
