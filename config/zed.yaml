# zed_wrapper, whose positional tracking publishes the TF from map.
# Older releases call the colour topic /zed/zed_node/rgb/image_rect_color.
/**:
  ros__parameters:
    color_topic: /zed/zed_node/rgb/color/rect/image
    depth_topic: /zed/zed_node/depth/depth_registered
    rectification: rectified
    # A robot's base, or else the frame that the wrapper's own poses and RTAB-Map's example follow.
    body_frame: base_link, zed_camera_link
