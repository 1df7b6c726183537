module turnfold

go 1.22
