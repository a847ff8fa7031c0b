module github.com/heddle-go/heddle/bench

go 1.26.0

require github.com/heddle-go/heddle v0.0.0

require golang.org/x/sync v0.25.0 // indirect

replace github.com/heddle-go/heddle => ../
