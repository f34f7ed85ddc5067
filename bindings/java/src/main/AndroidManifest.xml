<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android">
    <application>
        <!-- The drivers of the GPU and of Qualcomm's NPU. From Android 12, an app must ask for them. -->
        <uses-native-library android:name="libOpenCL.so" android:required="false" />
        <uses-native-library android:name="libGLES_mali.so" android:required="false" />
        <uses-native-library android:name="libcdsprpc.so" android:required="false" />
    </application>
</manifest>
