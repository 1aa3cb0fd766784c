# Parameters for stock Nav2, not for this package's node: merge them into your nav2_params.yaml.
# The ranges suit a small robot that first sees the ground 0.7 m from base_link.
# docs/integration.md says why each differs from a lidar's.
local_costmap:
  local_costmap:
    ros__parameters:
      plugins: [segmentation_layer, inflation_layer]  # keep your other layers, before inflation
      segmentation_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        min_obstacle_height: -1.0
        observation_sources: marks clears
        marks:
          topic: /segmentation/scan
          data_type: LaserScan
          marking: true
          clearing: false
          inf_is_valid: false
          obstacle_max_range: 4.0
          min_obstacle_height: -1.0
          max_obstacle_height: 2.0
          expected_update_rate: 0.5  # seconds between scans, after which the costmap is stale
        clears:
          topic: /segmentation/scan
          data_type: LaserScan
          marking: false
          clearing: true
          inf_is_valid: true
          raytrace_min_range: 0.7  # where the camera first sees the ground
          raytrace_max_range: 4.5
          min_obstacle_height: -1.0
          max_obstacle_height: 2.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer

collision_monitor:
  ros__parameters:
    base_frame_id: base_link
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel
    source_timeout: 0.5
    polygons: [stop, slow]
    stop:
      type: circle
      radius: 0.9  # past where the camera first sees the ground
      action_type: stop
      min_points: 3
    slow:
      type: circle
      radius: 1.8
      action_type: slowdown
      slowdown_ratio: 0.4
      min_points: 3
    observation_sources: [segmentation]
    segmentation:
      type: scan
      topic: /segmentation/scan
