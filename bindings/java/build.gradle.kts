// An Android library module, to include in an app's build. See docs/android.md.
plugins {
    id("com.android.library")
}

android {
    namespace = "dunnock.android"
    compileSdk = 35

    defaultConfig {
        minSdk = 26
        consumerProguardFiles("src/main/resources/META-INF/proguard/dunnock.pro")
        ndk.abiFilters += listOf("arm64-v8a", "x86_64")
        externalNativeBuild.cmake {
            targets += "dunnock_jni"
            // Also in a debug build of the app, where unoptimized kernels would be too slow to use.
            arguments += listOf("-DCMAKE_BUILD_TYPE=Release", "-DDNK_BUILD_TOOLS=OFF")
            for (name in listOf("DNK_ARCHIVES", "DNK_ORT_INCLUDE_DIR")) {
                providers.gradleProperty(name).orNull?.let { arguments += "-D$name=$it" }
            }
        }
    }

    externalNativeBuild.cmake.path = file("../../CMakeLists.txt")
}
