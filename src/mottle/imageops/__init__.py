"""Operations from pictures to pictures: checks, resizing, blur, colour, illumination and augmentation."""
