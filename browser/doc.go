// Package browser tests the web console in Chromium, against real nodes. It is a
// module of its own so that chromedp stays out of the builds of logd's users.
//
//	go test .                                 # needs chromium on the PATH
//	go test -gallery DIR .                    # also saves a picture of every page
//	go test -run Screenshot -screenshot .     # remakes docs/console.png, in a minute
package browser
