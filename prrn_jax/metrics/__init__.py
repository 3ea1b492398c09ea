"""Image quality: PSNR and SSIM against a reference, BRISQUE and entropy without one."""
