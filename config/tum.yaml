# TUM RGB-D bags, converted to ROS 2 and played with `ros2 bag play --clock`.
/**:
  ros__parameters:
    world_frame: world
    color_topic: /camera/rgb/image_color
    depth_topic: /camera/depth/image
    # Depth is already registered to the distorted colour image, so neither is undistorted.
    depth_info_topic: /camera/rgb/camera_info
    rectification: rectified
    # A robot's base, or else the frame that RTAB-Map's example follows.
    body_frame: base_link, kinect
